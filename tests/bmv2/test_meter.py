"""How a meter refills, which the comparison with BMv2 leaves out because it depends on time."""

from collections import Counter

from mrc_bmv2.embedded.codegen.externs import Meter, MeterConfig


def test_a_steady_flow_is_green_up_to_cir_and_yellow_up_to_pir():
    meter = Meter(counts_bytes=True)
    meter.configure(MeterConfig(cir=12_800, cburst=100, pir=25_600, pburst=100))
    colors = Counter(meter.color(100, tick / 512) for tick in range(512))
    assert colors == {Meter.GREEN: 128, Meter.YELLOW: 128, Meter.RED: 256}


def test_a_long_rest_earns_only_the_burst():
    meter = Meter(counts_bytes=False)
    meter.configure(MeterConfig(cir=10, cburst=1, pir=10, pburst=2))
    for now in (0, 1000):
        colors = [meter.color(1500, now) for _ in range(3)]
        assert colors == [Meter.GREEN, Meter.YELLOW, Meter.RED]
