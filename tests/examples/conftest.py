import pytest
import torch


@pytest.fixture(autouse=True)
def one_thread():
    """These models are too small to gain from threads, and the demo sets the count itself."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
