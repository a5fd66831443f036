"""Builds a pipeline for each of 300 jobs, as a transcoding service does. Each passes five buffers."""

import gi

gi.require_version("Gst", "1.0")
from gi.repository import Gst  # noqa: E402

Gst.init(None)
for _ in range(300):
    pipeline = Gst.parse_launch("fakesrc num-buffers=5 ! identity ! queue ! identity ! fakesink name=out")
    pipeline.set_state(Gst.State.PLAYING)
    pipeline.get_bus().timed_pop_filtered(Gst.CLOCK_TIME_NONE, Gst.MessageType.EOS)
    pipeline.set_state(Gst.State.NULL)
