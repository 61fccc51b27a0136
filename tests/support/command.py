"""Runs `metered-fetch` for a project: in this process, or in one of its own."""

import io
import json
import os
import shlex
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from datetime import timedelta
from typing import NamedTuple
from unittest import mock

from metered_fetch.cli.main import main


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def suggested(self, start):
        """The words of the first command line in the output that starts so."""
        text = self.out + self.err
        return shlex.split(text[text.index(start) :].partition("\n")[0])


class Command:
    def __init__(self, project):
        self.project = project

    def __call__(self, *arguments, code=0):
        out, err, before = io.StringIO(), io.StringIO(), os.getcwd()
        os.chdir(self.project.folder)
        try:
            with (
                mock.patch.dict(os.environ, self.project.env),
                mock.patch.object(sys, "path", sys.path[:]),
                redirect_stdout(out),
                redirect_stderr(err),
            ):
                done = Done(main(_words(arguments)), out.getvalue(), err.getvalue())
        finally:
            os.chdir(before)
        return _checked(done, code)

    def ahead(self, *arguments, code=0):
        """Run a date that has not come yet, so that a test can play several runs in a row."""
        with mock.patch("metered_fetch.actions.run.CLOCK_SKEW", timedelta(days=30)):
            return self(*arguments, code=code)

    def spawn(self, *arguments, **how):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **how}
        return subprocess.Popen(
            [sys.executable, "-m", "metered_fetch", *_words(arguments)],
            cwd=self.project.folder,
            env=os.environ | self.project.env,
            encoding="utf-8",
            **streams,
        )

    def finish(self, process, code=0):
        try:
            out, err = process.communicate(timeout=240)
        finally:
            process.kill()
        return _checked(Done(process.returncode, out or "", err or ""), code)

    def apart(self, *arguments, code=0, **how):
        return self.finish(self.spawn(*arguments, **how), code)


def _words(arguments):
    """A job stands for its file, and a moment for its ISO form."""
    return [
        each.isoformat() if hasattr(each, "isoformat") else str(getattr(each, "path", each))
        for each in arguments
    ]


def _checked(done, code):
    assert done.code == code, f"{done.out}\n{done.err}"
    assert "Traceback" not in done.err and "An unexpected" not in done.err, done.err
    return done
