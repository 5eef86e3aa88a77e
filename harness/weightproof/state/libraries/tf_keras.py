"""tf-keras, which is read and observed as Keras 3 is."""

from weightproof.state.libraries import keras
from weightproof.state.support import Support

SUPPORT = Support(keras.read, observe=keras.observe, trainer=keras.trainer, remedy=keras.remedy)
