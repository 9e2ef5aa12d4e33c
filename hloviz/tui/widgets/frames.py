"""A screen that is painted only on Textual's frame timer, and a frame after it is laid out."""

from textual.events import Resize
from textual.geometry import Region
from textual.screen import Screen


class FramedScreen(Screen[None]):
    """Textual paints at each new layout, before the panes have fitted their pages to it, and
    with no pause for keys. Opening a dialog would paint the whole terminal three times in a row.

    The hooks for this are not public. Should they be renamed, painting is only slower.
    """

    _may_paint = False
    _owes_paint = False

    def on_resize(self, event: Resize) -> None:
        """Each layout posts its size to the screen, so two sizes could take turns for ever."""
        if event.size != self.app.size:
            event.prevent_default()

    def _on_timer_update(self) -> None:
        # A held key may ask for a layout in every frame, so a paint is put off only once.
        self._may_paint = self._owes_paint or not getattr(self, "_layout_required", False)
        try:
            super()._on_timer_update()
        finally:
            self._may_paint = False

    def _compositor_refresh(self) -> None:
        self._owes_paint = self.is_active and not self._may_paint
        if self._owes_paint:
            self.refresh(Region(0, 0, 1, 1))  # asks for a frame, which paints all that is stale
        else:
            super()._compositor_refresh()
