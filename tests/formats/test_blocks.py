import io

from mr_dask.formats.blocks import whole_lines


def test_a_stream_whose_frame_someone_holds_can_still_be_cut_into_lines():
    class Watched(io.BytesIO):
        def readinto(self, buffer):
            kept.append(buffer)  # As `sys._current_frames` does, from another thread.
            return super().readinto(buffer)

    kept = []
    assert b"".join(whole_lines(Watched(b"a\nb\nc"))) == b"a\nb\nc"
