"""A temporary PostgreSQL server and PgBouncer, on the loopback interface."""

import glob
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from support.waiting import wait_until

PASSWORD = "s3cret-word"
# Both servers refuse to run as root.
SERVER_USER = "postgres" if os.geteuid() == 0 else None


def find_bin_directory():
    """The directory of the server's programs, which is not on PATH in Debian."""
    initdb_paths = [
        *glob.glob("/usr/lib/postgresql/*/bin/initdb"),
        *filter(None, [shutil.which("initdb")]),
    ]
    return Path(initdb_paths[0]).resolve().parent if initdb_paths else None


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run_sql(url, sql):
    """Run SQL in a new connection, and return psql's output."""
    command = [find_bin_directory() / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", url]
    result = subprocess.run(command, input=sql, stdout=subprocess.PIPE, text=True, check=True)
    return result.stdout.strip()


@contextmanager
def start_server():
    """Yield the URL of an empty database, and a function that runs SQL in it."""
    with TemporaryDirectory(dir="/tmp") as directory:

        def run_program(program, *arguments):
            command = [find_bin_directory() / program, *arguments]
            subprocess.run(
                command, user=SERVER_USER, cwd=directory, check=True, stdout=subprocess.DEVNULL
            )

        port = find_free_port()
        Path(directory, "password").write_text(PASSWORD)
        if SERVER_USER:
            shutil.chown(directory, SERVER_USER)
        run_program(
            "initdb",
            "-D",
            "data",
            "-U",
            "app",
            "--pwfile",
            "password",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--no-sync",
        )
        settings = f"-p {port} -h 127.0.0.1 -k '' -F"
        run_program("pg_ctl", "-D", "data", "-l", "log", "-o", settings, "-w", "start")
        url = f"postgresql://app:{PASSWORD}@127.0.0.1:{port}/postgres"
        try:
            yield url, partial(run_sql, url)
        finally:
            run_program("pg_ctl", "-D", "data", "-m", "immediate", "stop")


@contextmanager
def start_pgbouncer(server_url):
    """Yield the URL of a pooler in transaction mode, whose clients share one server connection."""
    server_port = urlsplit(server_url).port
    port = find_free_port()
    with TemporaryDirectory(dir="/tmp") as directory:
        Path(directory, "users.txt").write_text(f'"app" "{PASSWORD}"\n')
        Path(directory, "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server_port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users.txt\n"
            "pool_mode = transaction\ndefault_pool_size = 1\n"
        )
        if SERVER_USER:
            shutil.chown(directory, SERVER_USER)

        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        command = [find_pgbouncer(), "--quiet", "pgbouncer.ini"]
        with subprocess.Popen(command, user=SERVER_USER, cwd=directory) as process:
            try:
                wait_until(is_listening)
                yield server_url.replace(f":{server_port}/", f":{port}/")
            finally:
                process.kill()
