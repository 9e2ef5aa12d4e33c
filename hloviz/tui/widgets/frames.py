"""A screen that is painted only on Textual's frame timer."""

from textual.screen import Screen


class FramedScreen(Screen[None]):
    """Textual also paints at each new layout, with no pause for keys.

    Opening a dialog would then paint the whole terminal three times in a row, and a new theme
    twice. Neither hook is public. Should they be renamed, painting is only slower.
    """

    _is_frame = False

    def _on_timer_update(self) -> None:
        self._is_frame = True
        try:
            super()._on_timer_update()
        finally:
            self._is_frame = False

    def _compositor_refresh(self) -> None:
        if self._is_frame or not self.is_active:
            super()._compositor_refresh()
        else:
            self.refresh()
