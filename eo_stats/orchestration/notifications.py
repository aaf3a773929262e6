"""The one message that a failed run sends."""

import html
import logging
import os
from typing import Any

NOTIFY_VARIABLE = "EO_STATS_NOTIFY"
#: The XCom in which a task leaves the reason for its failure.
CAUSE = "cause"
#: Those in which it tells the command that follows its run what it is doing, and what it has done.
DOING = "doing"
DONE = "done"
NO_CAUSE = (
    "A task stopped without a message, as when its run is marked as failed, its worker is killed or its time runs "
    "out. See its log."
)


def notify(context: Any) -> None:
    """Tell each webhook and each mail address of `EO_STATS_NOTIFY` which run failed, and why."""
    targets = os.environ.get(NOTIFY_VARIABLE, "").replace(",", " ").split()
    if not targets:
        return
    from urllib.parse import quote

    from airflow.sdk import conf

    dag = context["dag"]
    run_id = context["run_id"]
    run = context.get("dag_run")
    month = run and ((run.conf or {}).get("period") or (run.logical_date and f"{run.logical_date:%Y-%m}"))
    causes = context["ti"].xcom_pull(task_ids=dag.task_ids, key=CAUSE) if "ti" in context else []
    title = f"eo-stats: {dag.dag_id} failed" + (f" for {month}" if month else "")
    page = f"{conf.get('api', 'base_url', fallback='').rstrip('/')}/dags/{dag.dag_id}/runs/{quote(run_id)}"
    text = f"{next(filter(None, causes), NO_CAUSE)}\n{page}"
    for target in targets:
        try:
            _send(target, title, text)
        except Exception as error:
            # A webhook's address is its secret, and the error would quote it.
            logging.getLogger("eo_stats").error("A failure notification could not be sent: %s", type(error).__name__)


def _send(target: str, title: str, text: str) -> None:
    if target.startswith(("http://", "https://")):
        import requests

        requests.post(target, json={"text": f"{title}. {text}"}, timeout=10).raise_for_status()
    else:
        from airflow.providers.smtp.hooks.smtp import SmtpHook

        with SmtpHook() as mail:
            mail.send_email_smtp(to=target, subject=title, html_content=html.escape(text).replace("\n", "<br>"))
