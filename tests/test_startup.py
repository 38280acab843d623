from tests.support import python


def test_importing_leaves_the_garbage_collector_as_it_was(tmp_path):
    script = "import gc, mr_dask; print(gc.isenabled(), gc.get_freeze_count())"
    assert python("-c", script, cwd=tmp_path).stdout == "True 0\n"


def test_the_embedded_cluster_listens_on_loopback_only(tmp_path):
    script = """
import psutil, mr_dask
for how in ({}, {"workers": 1}, {"memory_limit": "1GB"}):
    mr_dask.Job().run([(1, 1)], quiet=True, **how)
    ours = [psutil.Process(), *psutil.Process().children(recursive=True)]
    print({c.laddr.ip for p in ours for c in p.net_connections() if c.status == "LISTEN"})
"""
    assert python("-c", script, cwd=tmp_path).stdout == "{'127.0.0.1'}\n" * 3
