import pytest

from tests.monitoring.shops import raw_shop
from tests.servers import postgres, postgres_server  # noqa: F401


@pytest.fixture(scope="package")
def churn(tmp_path_factory):
    """The raw shop, with a model of who stops buying."""
    return raw_shop(tmp_path_factory.mktemp("churn")).learn()
