import pytest


@pytest.fixture(scope="session")
def country(made_once):
    """The public folder of `drafts.draft_of`."""
    from tests.publication.drafts import draft_of, written

    return made_once("country", lambda folder: written(draft_of(), folder))
