"""The real programs that the exports are run in."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from programs import program


@pytest.fixture(scope="session")
def soffice():
    return program("soffice", "libreoffice")


@pytest.fixture(scope="module")
def postgresql():
    """A connection to a server of our own, which listens only on a socket in its folder."""
    import psycopg

    initdb = Path(program("initdb", folders=Path("/usr/lib/postgresql").glob("*/bin"))).resolve()
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [initdb.with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, capture_output=True)

        run("initdb", "--no-sync", "--username=tests", "--encoding=UTF8", "--no-locale")
        settings = f"-k {folder} -p 5432 -c listen_addresses= -c fsync=off"
        run("pg_ctl", "start", "--wait", "--log", f"{folder}/log", "--options", settings)
        try:
            address = {"host": folder, "port": 5432, "user": "tests", "dbname": "postgres"}
            with psycopg.connect(**address, autocommit=True) as connection:
                yield connection
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    """A session of our own, in which overflow and bad casts are errors."""
    program("java")
    sql = pytest.importorskip("pyspark.sql", reason="install the extra `engines`")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.ansi.enabled": "true",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with sql.SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as session:
        yield session
