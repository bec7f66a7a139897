import json
from urllib.request import Request, urlopen

from pydantic import SecretStr

from pipeline.plugin import Bandit


class RemotePrices(Bandit):
    """A service gives each arm's mean reward."""

    def __init__(self, api_key: SecretStr, url: str):
        request = Request(url, headers={"Authorization": f"Bearer {api_key.get_secret_value()}"})
        with urlopen(request) as response:
            self.prices = json.load(response)
        super().__init__(len(self.prices))

    def draw_means(self, rng):
        self.means[:] = self.prices

    def pull(self, arm, rng):
        return self.means[arm] + rng.standard_normal()
