import pytest

TRAINING = ("lightning", "torch", "torch_geometric", "torchmetrics")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """`make test-newest` installs no torch, so a test ends where it would start to train."""
    try:
        return (yield)
    except ModuleNotFoundError as error:
        if error.name in TRAINING:
            pytest.skip("needs torch")
        raise
