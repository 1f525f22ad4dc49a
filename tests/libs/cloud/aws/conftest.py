import pytest

from tenon_cloud.aws.cloud import AwsCloud


@pytest.fixture
async def cloud(account):
    cloud = AwsCloud(account.region, account.name, account.name)
    yield cloud
    await cloud.close()
