"""The example of a pretrained encoder under torch.compile."""

import pytest

from examples import encoder
from tests.support.hub import require_hub


@pytest.mark.filterwarnings("ignore")  # those of PyTorch and transformers
def test_it_equals_eager_and_finds_the_like_sentence(capsys):
    require_hub("sentence-transformers/all-MiniLM-L6-v2")
    encoder.main([])
    difference, _, *lines = capsys.readouterr().out.splitlines()
    same, like, *unlike = (float(line.split()[0]) for line in lines)
    assert float(difference.split()[-1]) < 1e-5
    assert same == 1 and like > 0.3 > max(unlike)
