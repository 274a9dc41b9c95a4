"""SageAttention 3: FP4, for Blackwell."""

from ...runtime.swapping import unshielded
from ..call import Device
from .base import Attend, Kernel


class Sage3(Kernel):
    name = "sage3"
    title = "Sage 3"
    module = "sageattn3"
    library = "SageAttention 3"
    serves = ("sage",)
    takes_scale = False
    takes_groups = False
    smooths_k = False  # it overwrites k, so it must get the copy that the repair makes
    half_v = False
    trial_tolerance = 0.35  # FP4 is coarse, and the trial only has to catch rubbish

    def runs_on(self, device: Device) -> bool:
        return device.capability in (120, 121)

    def load(self, scale: float, causal: bool, device: Device) -> Attend:
        sage = self.imported()
        # A mean per block of queries needs memory that grows with the square of the tokens.
        return lambda x: unshielded(sage.sageattn3_blackwell)(
            x.q, x.k, x.v, is_causal=causal, per_block_mean=False
        )
