"""The checks of `eo-stats doctor`. Each returns what it found, or raises what is wrong with the way to mend it."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import jwt

from eo_stats.core import progress
from eo_stats.core.crs import LONLAT, outline_in
from eo_stats.core.deployment import folders, open_workspace
from eo_stats.core.errors import ConfigError, EoStatsError, ModelError, SourceError, StoreError, listing, redact
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.orchestration.client import Airflow
from eo_stats.orchestration.limits import GPU, GPU_QUEUE, GPUS_VARIABLE, IGN, Pools, number
from eo_stats.preprocessing.indices import Recipe
from eo_stats.products import territory
from eo_stats.publication.vintages import Vintages
from eo_stats.sources.opening import open_source

# Long enough to reach the next monthly run.
_NEAR_DAYS, _LEAST_SCRATCH_GB = 40, 2
_IGN_WMS, _IGN_WFS = 40, 30


def examine(workspace: Workspace, period: Month | None = None) -> Iterator[tuple[str, bool | None, str]]:
    """Yield each check's name, whether it passed (None if it could not be made), and what it has to say.

    With a period, the sources are checked by one request of each kind that its runs make.
    """
    checks: dict[str, Callable[[Workspace], str]] = {"Credentials": _credentials, "Store": _store, "Disk": _scratch}
    checks["Published folder"] = _published
    checks |= {f"Model of {product}": partial(_model, product) for product in workspace.settings.products}
    users = {name: key for key, product in workspace.settings.products.items() for name in product.sources}
    if period is None:
        checks |= {f"Source {name}": partial(_source, name, product) for name, product in users.items()}
    for name, check in (checks | {"GPU": _gpu, "Airflow": _airflow, "Workers": _workers}).items():
        progress.doing(f"Checking: {name}")
        try:
            yield name, True, redact(check(workspace))
        except EoStatsError as error:
            yield name, False, str(error)
    if period is not None:
        from eo_stats.products.probes import probe

        yield from probe(workspace, period)


def _published(workspace: Workspace) -> str:
    from eo_stats.products.withdrawal import reminder

    if due := reminder(workspace.store):
        raise ConfigError(due)
    return "Nothing in it has to be withdrawn."


def _credentials(workspace: Workspace) -> str:
    prefixes = {getattr(source, "credentials", None) for source in workspace.settings.sources.values()}
    prefixes.add("AWS" if workspace.store.remote else None)
    found = []
    for prefix in sorted(filter(None, prefixes)):
        token, stated, end = (
            os.environ.get(f"{prefix}_SESSION_TOKEN"),
            os.environ.get(f"{prefix}_CREDENTIAL_EXPIRATION"),
            None,
        )
        with suppress(jwt.InvalidTokenError, KeyError, ValueError):
            # MinIO's tokens, such as those of Onyxia, carry their own date.
            claims = {} if stated else jwt.decode(token or "", options={"verify_signature": False})
            end = datetime.fromisoformat(stated) if stated else datetime.fromtimestamp(float(claims["exp"]), UTC)
        remedy = "A schedule needs keys that last: those of a service account, or a role."
        if end and end.astimezone(UTC) < datetime.now(UTC) + timedelta(days=_NEAR_DAYS):
            raise ConfigError(f"The {prefix}_ credentials end on {end:%Y-%m-%d at %H:%M}. {remedy}")
        if token and not end:
            raise ConfigError(f"The {prefix}_ credentials are temporary, and do not say when they end. {remedy}")
        found.append(f"{prefix}_ lasts until {end:%Y-%m-%d}." if end else f"{prefix}_ states no end.")
    return " ".join(found) or "None are needed."


def _store(workspace: Workspace) -> str:
    for name, folder in folders().items():
        if folder == workspace.home:
            open_workspace(name)
    store, key = workspace.store, f"runs/{uuid.uuid4().hex}"
    store.check()
    store.write_bytes(key, b"1", new=True)
    overwritten = store.write_bytes(key, b"2", new=True)
    store.delete(key)
    if overwritten:
        raise StoreError(
            f"{store.url} ignores If-None-Match, so two runs could overwrite a vintage. Upgrade its server."
        )
    if not store.remote and "Celery" in os.environ.get("AIRFLOW__CORE__EXECUTOR", ""):
        raise ConfigError(
            f"{store.url} is a folder, which Celery's workers may not share. Set store.url to s3://BUCKET."
        )
    return f"{store.url} can be read and written."


def _scratch(_: Workspace) -> str:
    folder = tempfile.gettempdir()
    found = f"{folder} has {(free := shutil.disk_usage(folder).free / 1e9):,.1f} GB free."
    if free < _LEAST_SCRATCH_GB:
        raise StoreError(f"{found} A task needs {_LEAST_SCRATCH_GB}: free some, or name another folder in TMPDIR.")
    return found


def _model(product: str, workspace: Workspace) -> str:
    from eo_stats.models.registry import Registry
    from eo_stats.products.champion import require_suitable, starts_pretrained

    registry, settings = Registry.of(workspace), workspace.product(product)
    if version := registry.find(settings.model):
        require_suitable(workspace, product, registry.card(version), version.label)
        return f"{version.label}, in {registry.uri}."
    if settings.training is None and not starts_pretrained(product, settings):
        raise ModelError(f"There is no model '{settings.model}' in {registry.uri}. Add a [{product}.training] table.")
    return f"{registry.uri} has none yet: the first run will {'train' if settings.training else 'fetch'} it."


def _source(name: str, product: str, workspace: Workspace) -> str:
    """Search back from last month in ever longer spans, and open the newest scene."""
    last, settings = Month.of(datetime.now(UTC)).shifted(-1), workspace.product(product)
    year = last.year
    # A layer named by {year} may not have this year's file yet.
    with suppress(ValueError):
        year = max(Vintages(workspace.store, product).periods()).year
    ground, source = territory.prepare(workspace, product, year), open_source(workspace, name, year)
    place, end = outline_in(ground.outline.representative_point().buffer(500), ground.crs, LONLAT), last
    for months in (2, 10, 48, 480):
        start = end.shifted(1 - months)
        if scenes := source.search(place, start.first_day, end.last_day, Recipe(settings.bands).measured):
            scene = max(scenes, key=lambda scene: scene.acquired)
            with source.reader() as reader:
                reader.box(next(iter(scene.assets.values())).href, scene.crs)
            return f"It answers, and its newest image is of {scene.acquired}."
        end = start.shifted(-1)
    raise SourceError(f"It has no image of the middle of the territory. Check sources.{name}, and the territory's CRS.")


def _gpu(_: Workspace) -> str:
    import torch

    from eo_stats.models.runner import gpu_fault

    if torch.cuda.is_available():
        if fault := gpu_fault():
            raise ConfigError(
                f"torch cannot use the {torch.cuda.get_device_name()}: {fault}. Use a newer GPU, or none."
            )
        return f"{torch.cuda.get_device_name()} is usable."
    if shutil.which("nvidia-smi"):
        raise ConfigError(
            "There is an NVIDIA driver, but torch cannot use it. Use the CUDA image, or update the driver."
        )
    return "This machine has none: networks run on its processor."


def _airflow(workspace: Workspace) -> str:
    airflow = Airflow.deployed() or Airflow.of_up(workspace.home)
    if not airflow:
        return "None is running or named in EO_STATS_AIRFLOW_URL: commands start their own, with its pools."
    health = airflow.ask("GET", "monitor/health")
    if down := [part for part in ("metadatabase", "scheduler", "dag_processor") if health[part]["status"] != "healthy"]:
        raise ConfigError(f"Its {listing(down)} is not running. Start it, or read its log.")
    if "eo_stats" not in [plugin["name"] for plugin in airflow.every("plugins", "plugins")]:
        raise ConfigError("It lacks the plugin, which creates the pools. Point its plugins folder at plugins/.")
    dags = [airflow.dag(workspace.home, product) for product in workspace.settings.products]
    slots = {pool["name"]: pool["slots"] for pool in airflow.every("pools", "pools")}
    used = {GPU, *(name for key in workspace.settings.products for name in Pools.of(workspace.settings, key).names)}
    if closed := [name for name in used if slots.get(name) == 0]:
        raise ConfigError(f"The pool {listing(closed)} has no slot, so its tasks wait. Give it some in Admin > Pools.")
    if (gpus := number(GPUS_VARIABLE, 0)) and slots.get(GPU, gpus) != gpus:
        raise ConfigError(f"{GPUS_VARIABLE} is {gpus}, but the pool {GPU} has {slots[GPU]}. Set it in Admin > Pools.")
    ign = workspace.settings.ign
    most = int(min(_IGN_WMS / ign.wms_per_second, _IGN_WFS / ign.wfs_per_second))
    if IGN in used and not 0 < slots.get(IGN, most) <= most:
        raise ConfigError(f"The pool {IGN} lets its tasks ask more than IGN allows. Give it {most} in Admin > Pools.")
    pools = listing(f"{name} ({slots.get(name, 'made at the first run')})" for name in sorted(used))
    paused = [dag["dag_id"] for dag in dags if dag["is_paused"]]
    return f"It is healthy. Pools: {pools}." + f" Unpause {listing(paused)} for a monthly run." * bool(paused)


def _workers(_: Workspace) -> str:
    if not (broker := os.environ.get("AIRFLOW__CELERY__BROKER_URL")):
        return "There is no Celery broker in this environment."
    from celery import Celery
    from kombu.exceptions import OperationalError

    try:
        workers = Celery(broker=broker).control.inspect(timeout=2).active_queues() or {}
    except OperationalError:
        raise ConfigError("The broker does not answer. Start it, or correct AIRFLOW__CELERY__BROKER_URL.") from None
    needed = {os.environ.get("AIRFLOW__OPERATORS__DEFAULT_QUEUE", "default"), *[GPU_QUEUE] * number(GPUS_VARIABLE, 0)}
    if bare := needed - {queue["name"] for queues in workers.values() for queue in queues}:
        raise ConfigError(f"No worker serves the queue {listing(sorted(bare))}. Start one with that --queues.")
    return f"{len(workers)} serve the queues {listing(sorted(needed))}."
