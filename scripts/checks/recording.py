"""Runs `rgbs record`, and reads recordings with the Python `mcap` package."""

import json
import os
import subprocess
import threading
from collections import defaultdict
from contextlib import contextmanager
from types import SimpleNamespace

from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from station import PATIENCE_S, retry


def read_recording(path, topics=None):
    """Messages are decoded from the schemas in the file, as a viewer would."""
    with open(path, "rb") as file:
        reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
        metadata = {record.name: record.metadata for record in reader.iter_metadata()}
        messages = defaultdict(list)
        for _, channel, _, message in reader.iter_decoded_messages(topics):
            messages[channel.topic].append(message)
        files = [attachment.name for attachment in reader.iter_attachments()]
    header = metadata["rgbs.episode"]
    return SimpleNamespace(
        header=header,
        outcome=metadata["rgbs.outcome"],
        task=header["task"],
        manifest=json.loads(header["manifest"]),
        topics=messages,
        files=files,
    )


def switch_task(sim, daemon, name, *lines):
    """To a new task with the usual start, and these lines."""
    usual = sim.task_file.read_text()
    start = usual[usual.index("start = [") :].partition("]")[0] + "]"
    text = "\n".join(["format = 1", "time_limit = 60.0", start, *lines, ""])
    sim.task_file.with_name(f"{name}.toml").write_text(text)
    retry(lambda: daemon.call("task_switch", name=name))


class Recorder:
    def __init__(self, process):
        self.process = process

    def send(self, *lines):
        self.process.stdin.write("".join(f"{line}\n" for line in lines))
        self.process.stdin.flush()

    def expect(self, event):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        assert json.loads(line)["event"] == event, line
        return json.loads(line)

    def ask(self, line, event):
        self.send(line)
        return self.expect(event)

    def finish(self):
        """Ends its input. Gives the exit code, the events that were left, and standard error."""
        self.process.stdin.close()
        events = [json.loads(line) for line in self.process.stdout]
        return self.process.wait(), events, self.process.stderr.read()


@contextmanager
def recorder(daemon, folder, *options, prefix=(), stdin=subprocess.PIPE):
    """`rgbs record`, once it is ready."""
    command = [*prefix, os.environ["RGBS_BIN"], "record", str(folder), "--json", *options]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=daemon.env, stdin=stdin, stdout=pipe, stderr=pipe, text=True) as process:
        # So that a test fails, instead of waiting for ever for a line.
        deadline = threading.Timer(2 * PATIENCE_S, process.kill)
        deadline.start()
        try:
            session = Recorder(process)
            session.ready = session.expect("ready")
            yield session
        finally:
            deadline.cancel()
            process.kill()
