"""An encoder's records as fixed bytes with gaps, which the compiled transcoder fills in.

A template is not written beside its encoder. It is found by giving the encoder's own shape a row of `Slot`s.
"""
