"""An import inside a stage happens only once in a worker, and must not show in its draws."""

import subprocess
import sys
from pathlib import Path

import torch

from trainables import seed_everything
from trainables.training.seeding import seeded


def test_a_seeded_block_leaves_the_devices_generator_as_it_was(device):
    seed_everything("stage")
    wanted = [torch.rand(3, device=device).tolist() for _ in range(2)]
    seed_everything("stage")
    first = torch.rand(3, device=device).tolist()
    with seeded("import"):
        assert torch.rand(3, device=device).tolist() not in wanted
    assert [first, torch.rand(3, device=device).tolist()] == wanted


def test_so_does_one_that_comes_before_the_first_use_of_the_device(device):
    program = f"""
import torch
from trainables.training.seeding import seed_everything, seeded
seed_everything("stage")
with seeded("import"):
    assert not torch.cuda.is_initialized()
print(torch.rand(3, device="{device}").tolist())
"""
    drawn = subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parents[2])
    seed_everything("stage")
    assert drawn.decode().strip() == str(torch.rand(3, device=device).tolist())
