"""Lightning under its other name."""

from weightproof.state.libraries import lightning

SUPPORT = lightning.SUPPORT
