"""Starting and stopping the service."""

import gc
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing

import uvicorn

from xpool.execution.cluster.embedded import embedded_cluster
from xpool.execution.cluster.workers import dask_cluster
from xpool.jobs.files import ACCESS_FOLDER, DATABASE, Files
from xpool.jobs.runner import Runner
from xpool.jobs.store import JobStore
from xpool.server.access import Policy
from xpool.server.app import create_app
from xpool.server.listening import Listener
from xpool.server.logs import configure_logs
from xpool.server.ogc.subscribers import calling_subscribers
from xpool.server.privacy import create_state, make_private
from xpool.server.settings import Settings
from xpool.server.tokens import Tokens
from xpool.server.users import Users


def serve(settings: Settings, announce: Callable[[str], None]) -> None:
    """Run until a signal ends the process."""
    # The workers inherit the environment, and must not learn the token.
    for name in [name for name in os.environ if name.upper() == "XPOOL_TOKEN"]:
        del os.environ[name]
    configure_logs(settings.log_format)
    with ExitStack() as stack:
        # What can be refused comes first, before the seconds that workers take to start.
        listener = stack.enter_context(Listener(settings.host, settings.port))
        users = Users(settings.users)
        create_state(settings.state)
        store = stack.enter_context(closing(JobStore(settings.state / DATABASE)))
        files = Files(
            settings.data,
            settings.state,
            settings.store_location,
            store,
            settings.read_only,
            settings.users,
        )
        make_private(settings)
        policy = Policy.of(settings)
        tokens = Tokens(settings.token, settings.state / ACCESS_FOLDER, users)
        address, security = settings.scheduler, None
        if not address:
            embedded = embedded_cluster(settings.workers, settings.memory_limit)
            address, security = stack.enter_context(embedded)
        cluster = stack.enter_context(dask_cluster(address, security))
        runner = Runner(store, files, cluster, settings.limits, settings.retention)
        app = create_app(
            settings, policy, tokens, store, files, runner, cluster, lambda: server.should_exit
        )
        server: uvicorn.Server = uvicorn.Server(
            uvicorn.Config(
                app,
                # uvloop would accept connections without asking the listener.
                loop="asyncio",
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                ws_max_size=settings.max_body,
                timeout_graceful_shutdown=3,
            )
        )
        stack.enter_context(runner.running(settings.max_jobs))
        if settings.allow_subscriber:
            stack.enter_context(
                calling_subscribers(store, settings.allow_subscriber, users.is_removed)
            )

        url = listener.url + settings.root_path
        announce(f"xpool is serving at {url}")
        announce(f"The Dask dashboard is at {url}/dashboard/")
        if policy.is_local and policy.takes_token:
            token = tokens.token.get_secret_value()
            announce(f"Sign in with a browser at {url}/login?token={token}")
            announce(f"Other clients need XPOOL_TOKEN={token}")
        # A full collection of all that was imported would hold every request up.
        gc.freeze()
        # By default, each call to a socket could wait 5 ms for a busy thread to give way.
        sys.setswitchinterval(0.0005)
        server.run([listener])
