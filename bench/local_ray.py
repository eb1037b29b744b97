"""A Ray cluster that keeps to this machine. Import this before Ray, which reads the variables only once."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from unittest import mock

# With no cluster of several machines allowed, Ray keeps to the loopback address.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")


@contextlib.contextmanager
def local_ray(cpus: int) -> Iterator[None]:
    import ray.data

    # Ray starts the dashboard's process even when both it and usage reports are off, and that process asks
    # the clouds' metadata servers where it is.
    no_dashboard = mock.patch("ray._private.node.Node.start_api_server")
    # The folder holds sockets, whose paths must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, no_dashboard:
        ray.init(
            "local",
            num_cpus=cpus,
            num_gpus=0,
            include_dashboard=False,
            object_store_memory=200 << 20,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
        )
        ray.data.DataContext.get_current().enable_progress_bars = False
        try:
            yield
        finally:
            ray.shutdown()
