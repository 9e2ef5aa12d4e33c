import gc
import weakref

from hloviz_core.collector import free_cycles, never_collected, short_collections


class Cycle:
    def __init__(self):
        self.itself = self


def old_garbage():
    """Returns a weak reference to a cycle that died after it had left the young generations."""
    cycle = Cycle()
    gc.collect(1)
    return weakref.ref(cycle)


def test_old_cycles_are_freed_between_pieces_of_work():
    with short_collections():
        gc.collect()
        garbage = old_garbage()
        gc.collect(1)
        assert garbage() is not None
        free_cycles()
        assert garbage() is None


def test_a_program_that_uses_the_api_keeps_its_own_settings():
    before = gc.get_threshold(), gc.get_freeze_count()
    garbage = old_garbage()
    free_cycles()
    assert garbage() is not None
    assert (gc.get_threshold(), gc.get_freeze_count()) == before


def test_what_is_never_collected_is_freed_once_the_explorer_ends():
    with short_collections():
        with never_collected():
            garbage = weakref.ref(Cycle())
        gc.collect()
        assert garbage() is not None
    gc.collect()
    assert garbage() is None
