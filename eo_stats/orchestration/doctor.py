"""The checks of `eo-stats doctor`. Each returns what it found, or raises what is wrong with the way to fix it."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import jwt

from eo_stats.core.deployment import folders, open_workspace
from eo_stats.core.errors import ConfigError, StoreError, listing
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.orchestration.client import Airflow
from eo_stats.orchestration.pools import GPU, GPU_QUEUE, GPUS_VARIABLE, number
from eo_stats.pipeline.checks import Finding, checked
from eo_stats.pipeline.product import Product, all_products, set_up

# Long enough to reach the next monthly run.
_NEAR_DAYS = 40
_LEAST_SCRATCH_GB = 2


def examine(workspace: Workspace, period: Month | None = None) -> Iterator[Finding]:
    """Yield each check's finding. With a period, the sources get one request of each kind that its runs make."""
    products = set_up(workspace)
    checks: dict[str, Callable[[Workspace], str]] = {"Credentials": _credentials, "Store": _store, "Disk": _scratch}
    checks["Published folder"] = _published
    checks |= {f"Model of {product.key}": partial(_model, product) for product in products}
    for name, check in (checks | {"GPU": _gpu, "Airflow": _airflow, "Workers": _workers}).items():
        yield checked(name, partial(check, workspace))
    # Products of one family share their sources, which are asked once.
    for check_sources in dict.fromkeys(product.check_sources for product in products):
        yield from check_sources(workspace, [own for own in products if own.check_sources is check_sources], period)


def _published(workspace: Workspace) -> str:
    from eo_stats.pipeline.withdrawal import reminder

    if due := reminder(workspace.store, all_products()):
        raise ConfigError(due)
    return "Nothing in it has to be withdrawn."


def _credentials(workspace: Workspace) -> str:
    prefixes: set[str | None] = set(workspace.settings.credentials)
    prefixes.add("AWS" if workspace.store.remote else None)
    found = []
    for prefix in sorted(filter(None, prefixes)):
        token = os.environ.get(f"{prefix}_SESSION_TOKEN")
        stated = os.environ.get(f"{prefix}_CREDENTIAL_EXPIRATION")
        end = None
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
    store = workspace.store
    key = f"runs/{uuid.uuid4().hex}"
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


def _model(product: Product, workspace: Workspace) -> str:
    from eo_stats.ml.registry import Registry
    from eo_stats.pipeline.default_model import default_model

    registry = Registry.of(workspace)
    found = default_model(product, workspace.product(product.key), registry)
    if found is None or isinstance(found, str):
        return f"{registry.uri} has none yet: the first run will {'fetch' if found else 'train'} it."
    product.require_suitable(workspace, registry.card(found), found.label)
    return f"{found.label}, in {registry.uri}."


def _gpu(_: Workspace) -> str:
    import torch

    from eo_stats.ml.inference import gpu_fault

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
    return "This machine has none: networks run on its CPU."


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
    used = {GPU, *(name for product in set_up(workspace) for name in product.pools(workspace).names)}
    if closed := [name for name in used if slots.get(name) == 0]:
        raise ConfigError(f"The pool {listing(closed)} has no slot, so its tasks wait. Give it some in Admin > Pools.")
    if (gpus := number(GPUS_VARIABLE, 0)) and slots.get(GPU, gpus) != gpus:
        raise ConfigError(f"{GPUS_VARIABLE} is {gpus}, but the pool {GPU} has {slots[GPU]}. Set it in Admin > Pools.")
    for product in set_up(workspace):
        product.check_pools(workspace, slots)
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
