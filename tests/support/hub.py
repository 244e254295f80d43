"""Tests of pretrained models need the Hugging Face hub."""

import pytest
from huggingface_hub import model_info, snapshot_download
from huggingface_hub.errors import HfHubHTTPError


def require_hub(model):
    try:
        model_info(model, timeout=3)
    except HfHubHTTPError:
        raise  # a hub that answers but refuses must not pass as skipped tests
    except Exception as error:  # the type depends on the hub client's HTTP library
        pytest.skip(f"needs the Hugging Face hub: {error}")


def require_download(model, patterns):
    """For a model that mirrors of the hub may lack. Other tests must cover the same code."""
    require_hub("distilbert/distilgpt2")
    try:
        snapshot_download(model, allow_patterns=patterns)
    except OSError as error:
        answer = error if isinstance(error, HfHubHTTPError) else error.__cause__
        if not isinstance(answer, HfHubHTTPError) or answer.response.status_code not in (403, 404):
            raise
        pytest.skip(f"this hub does not serve {model}: {error}")
