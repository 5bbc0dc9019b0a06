// Checks a call's targets and lengths as far as the host can, and puts them on its device.
#pragma once

#include "core/solo.h"
#include "python/source.h"
#include "vocab/target.h"

namespace coco::python {

struct GivenLabels {
  const Tensor& targets;
  const Lengths &input_lengths, &target_lengths;
  const Tensor* mask = nullptr;
  int64_t blank = -1;
  bool negatives_are_skipped = false;
  std::optional<int64_t> wildcard{};
};

class PlacedLabels {
 public:
  PlacedLabels(Source& source, const GivenLabels& given) : source_(source), given_(given) {
    Backend& backend = source.backend;
    check_shapes();
    most_frames = source.longest_input(given.input_lengths);
    labels.blank = given.blank;
    labels.wildcard = given.wildcard.value_or(0);
    if (given.wildcard && labels.wildcard < source.classes)
      refuse("wildcard is {}, but must be at least the number of classes, {}", labels.wildcard,
             source.classes);
    labels.negatives = given.negatives_are_skipped ? Negatives::skipped
                       : given.target_lengths      ? Negatives::refused
                                                   : Negatives::padding;
    const Lengths& lengths = given.target_lengths;
    if (is_concatenated_) {
      split_concatenated(*lengths);
    } else {
      most_tokens = longest(backend, lengths, "target_lengths", source.batch, labels.width);
    }
    const auto host_reads = [&](const auto& tensor) {
      return !tensor || backend.host_reads(*tensor);
    };
    if (backend.host_reads(given.targets) && host_reads(lengths) && host_reads(given.mask)) {
      point_at([](const Tensor& tensor, int dims) { return tensor.array(dims); });
      check_on_host();
    }
    point_at([&](const Tensor& tensor, int dims) { return backend.place(tensor, dims); });
    total_tokens = is_concatenated_ ? given.targets.count : source.batch * most_tokens;
  }

  // Sizes the call by its tensors' shapes alone, as tracing has.
  void ignore_real_lengths() {
    most_frames = source_.frames;
    if (is_concatenated_) return;
    most_tokens = labels.width;
    total_tokens = given_.targets.count;
  }

  Labels labels{};
  int64_t most_frames, most_tokens, total_tokens;

 private:
  void check_shapes() {
    const Tensor& targets = given_.targets;
    const char* name = given_.negatives_are_skipped ? "classes" : "targets";
    check_integers(targets, name);
    if (targets.dims != 1 && targets.dims != 2)
      refuse("targets must be padded (B, S) or concatenated, not {}", targets.shape());
    const Lengths& lengths = given_.target_lengths;
    // Flat targets without lengths are one row, but `[]` is also an empty batch's list of rows.
    const int64_t flat_rows = lengths ? lengths->count : source_.batch > 0 || targets.count > 0;
    source_.refuse_other_layout(name, targets.dims == 2 ? targets.size[0] : flat_rows);
    is_concatenated_ =
        targets.dims == 1 && source_.is_batched && (lengths || source_.batch != flat_rows);
    if (is_concatenated_ && !given_.target_lengths)
      refuse("concatenated (1-D) targets need target_lengths");
    if (targets.dims == 2 && targets.size[0] != source_.batch) {
      refuse("{} has {} sequences, but log_probs has {} with batch_first={}", name, targets.size[0],
             source_.batch, source_.is_batch_first);
    }
    labels.width = is_concatenated_ ? kMostLength : targets.size[targets.dims - 1];
    if (labels.width > kMostLength)
      refuse("the limit is {} tokens, but {} has {}", kMostLength, name, labels.width);
    if (!given_.mask) return;
    if (given_.mask->dtype != Dtype::boolean)
      refuse_type("mask must be bool, not {}", given_.mask->torch_dtype());
    if (!given_.mask->has_shape_of(targets))
      refuse("mask must be shaped like targets, {}, not {}", targets.shape(), given_.mask->shape());
    if (!is_concatenated_) check_a_frame_for_each(labels.width);
  }

  void check_a_frame_for_each(int64_t positions) const {
    if (given_.mask && positions != source_.frames) {
      refuse("a mask needs one frame for each of its {} positions, but there are {} frames",
             positions, source_.frames);
    }
  }

  // This needs the lengths on the host, and waits for them if they are on a GPU.
  void split_concatenated(const Tensor& lengths) {
    check_one_each(lengths, "target_lengths", source_.batch);
    if (lengths.device != kHost)
      source_.backend.refuse_in_capture("concatenated targets wait for the GPU: pad them");
    const Tensor on_host = lengths.on_host();
    starts_ = Tensor::of(torch().empty(source_.batch + 1,
                                       py::arg("dtype") = torch().dtypes[int(Dtype::i64)],
                                       py::arg("device") = torch().cpu));
    int64_t* starts = static_cast<int64_t*>(starts_.data);
    starts[0] = most_tokens = 0;
    for (int64_t b = 0; b < source_.batch; ++b) {
      const int64_t length = host::read_length(on_host.array(1), "target_lengths", b, kMostLength);
      starts[b + 1] = starts[b] + length;
      most_tokens = std::max(most_tokens, length);
    }
    if (starts[source_.batch] != given_.targets.count) {
      refuse("target_lengths add up to {}, but the concatenated targets have {} labels",
             starts[source_.batch], given_.targets.count);
    }
    check_a_frame_for_each(most_tokens);
  }

  template <class Locate>
  void point_at(Locate locate) {
    labels.targets = locate(given_.targets, 2);
    if (given_.mask) labels.mask = locate(*given_.mask, 2);
    if (given_.input_lengths) labels.input_lengths = locate(*given_.input_lengths, 1);
    if (given_.target_lengths) labels.target_lengths = locate(*given_.target_lengths, 1);
    if (is_concatenated_) labels.starts = static_cast<const int64_t*>(locate(starts_, 1).data);
  }

  // On a GPU a bad label could only trip an assertion. This also finds where negative padding
  // starts.
  void check_on_host() {
    host::Solo team;
    most_tokens = 0;
    for (int64_t b = 0; b < source_.batch; ++b) {
      const host::Target target(team, labels, b);
      target.check(team, source_.classes);
      most_tokens = std::max<int64_t>(most_tokens, target.tokens);
    }
    labels.are_checked = true;
  }

  Source& source_;
  const GivenLabels& given_;
  bool is_concatenated_;
  Tensor starts_;
};

}  // namespace coco::python
