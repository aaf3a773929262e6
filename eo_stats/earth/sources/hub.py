"""Asking the model hub about a model's weights, without fetching them."""

from dataclasses import dataclass

from eo_stats.core.errors import ModelError, first_cause

_WEIGHTS = "model.safetensors"
_TIMEOUT_SECONDS = 15


@dataclass(frozen=True)
class HubWeights:
    """The weights in a `repository` of the Hugging Face hub, at a `revision`; by default, the latest."""

    repository: str
    revision: str | None = None

    @property
    def cached(self) -> bool:
        """Whether the weights are in the local cache, so that a run does not need the hub."""
        from huggingface_hub import try_to_load_from_cache

        return isinstance(try_to_load_from_cache(self.repository, _WEIGHTS, revision=self.revision), str)

    def size(self) -> int:
        """Return the size of the weights, in bytes.

        One byte is downloaded, since the files are served by another host than the hub's pages.

        Raises:
            ModelError: If the weights cannot be reached.
        """
        from huggingface_hub import get_session, hf_hub_url
        from huggingface_hub.utils import build_hf_headers

        url = hf_hub_url(self.repository, _WEIGHTS, revision=self.revision)
        headers = build_hf_headers() | {"Range": "bytes=0-0"}
        try:
            with get_session().stream("GET", url, headers=headers, timeout=_TIMEOUT_SECONDS) as response:
                if not response.is_success:
                    raise ValueError(f"status {response.status_code}")
                whole = response.headers.get("Content-Range", "").rpartition("/")[2]
                return int(whole or response.headers["Content-Length"])
        except Exception as error:  # the hub's client raises many kinds
            raise ModelError(
                f"{url} cannot be fetched: {first_cause(error)}. Check the name and the network, or fill the cache "
                "that HF_HOME names from a connected machine."
            ) from None
