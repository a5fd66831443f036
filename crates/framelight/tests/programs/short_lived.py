"""Makes and drops 30 pipelines, whose elements reuse each other's addresses. Number N passes N + 1 buffers."""

import gi

gi.require_version("Gst", "1.0")
from gi.repository import Gst  # noqa: E402

Gst.init(None)
for number in range(30):
    pipeline = Gst.parse_launch(f"fakesrc num-buffers={number + 1} ! ( identity name=pass{number} ) ! fakesink")
    pipeline.set_state(Gst.State.PLAYING)
    pipeline.get_bus().timed_pop_filtered(Gst.CLOCK_TIME_NONE, Gst.MessageType.EOS)
    pipeline.set_state(Gst.State.NULL)
    del pipeline
