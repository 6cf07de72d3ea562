"""The timing of one wave, from its instructions. `engine/mappers/waves.py` takes it on to a whole kernel."""
