"""DistributedDataParallel on two processes gives the gradients of one."""

import pytest
import torch
from torch import distributed, nn

import coco_loss
from tests.helpers.checks import assert_close
from tests.helpers.problems import ragged_problem
from tests.helpers.processes import join_gloo_group, run_on_processes

SHARDS = [[0, 1], [2, 3, 4]]
CLASSES = 7


class Model(nn.Module):
    def __init__(self, projected):
        super().__init__()
        torch.manual_seed(0)
        self.body, self.head = nn.Linear(CLASSES, 5), nn.Linear(5, CLASSES)
        self.projected = projected

    def forward(self, problem, reduction):
        hidden = self.body(problem.scores).tanh()
        if self.projected:
            scores = coco_loss.Projection(hidden, self.head.weight, self.head.bias)
        else:
            scores = self.head(hidden)
        rest = problem.arguments()[1:]
        return coco_loss.coco_loss(scores, *rest, reduction=reduction, from_logits=True)


def gradients(model):
    return [parameter.grad for parameter in model.parameters()]


def train_on_shard(rank, *meeting):
    join_gloo_group(rank, *meeting)
    whole = ragged_problem(batch=5, classes=CLASSES)
    shard = whole.select(SHARDS[rank])
    global_tokens = shard.target_lengths.sum()
    distributed.all_reduce(global_tokens)
    for projected in (False, True):
        parallel, alone = nn.parallel.DistributedDataParallel(Model(projected)), Model(projected)
        # DistributedDataParallel averages over the processes, hence their number.
        (parallel(shard, "sum") * len(SHARDS) / global_tokens).backward()
        alone(whole, "token_mean").backward()
        assert_close(gradients(parallel), gradients(alone))
    distributed.destroy_process_group()


@pytest.mark.skipif(not distributed.is_available(), reason="torch was built without distributed")
def test_gradients_normalised_by_the_global_token_count(tmp_path):
    run_on_processes(train_on_shard, len(SHARDS), tmp_path)
