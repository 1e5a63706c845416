"""Layers, losses, optimisers and a training loop, built on autograd.

Read module.py, layers.py, losses.py and optim.py first.
"""

import autograd

if not hasattr(autograd, "Tensor"):  # `pip install -e` puts our folder behind other packages
    cure = "run `pip uninstall -y autograd chalkgrad`, then `pip install .` in chalkgrad's folder"
    raise ImportError(f"{autograd.__file__} hides chalkgrad's autograd. To mend that, {cure}")

from nn.augment import random_distortion, random_shift
from nn.convolution import Conv2d, MaxPool2d
from nn.datasets import Dataset, load_dataset
from nn.evaluation import accuracy, predict, predict_proba
from nn.files.checkpoint import load, load_model, save
from nn.fitting.loop import fit
from nn.fitting.steps import compile_step
from nn.history import History
from nn.layers import (
    GELU,
    MLP,
    Dropout,
    Embedding,
    Flatten,
    LeakyReLU,
    Linear,
    ReLU,
    Sequential,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from nn.losses import binary_cross_entropy_with_logits, cross_entropy, log_loss, mse_loss
from nn.module import Buffer, Module, Parameter, functional_call
from nn.normalization import BatchNorm1d, LayerNorm, Standardize
from nn.optim import SGD, Adam, AdamW, DivergenceError, Optimizer, clip_grad_norm

__all__ = ["Module", "Parameter", "Buffer", "functional_call"]
# Layers
__all__ += ["Linear", "MLP", "Sequential", "Dropout", "Embedding", "Flatten", "Conv2d", "MaxPool2d"]
__all__ += ["ReLU", "LeakyReLU", "GELU", "SiLU", "Softplus", "Sigmoid", "Tanh", "Softmax"]
__all__ += ["Standardize", "LayerNorm", "BatchNorm1d"]
# Losses and optimisers
__all__ += ["cross_entropy", "mse_loss", "binary_cross_entropy_with_logits", "log_loss"]
__all__ += ["Optimizer", "SGD", "Adam", "AdamW", "clip_grad_norm", "DivergenceError"]
# Training, predicting and saving
__all__ += ["fit", "History", "compile_step", "predict", "predict_proba", "accuracy"]
__all__ += ["save", "load", "load_model"]
# Images
__all__ += ["load_dataset", "Dataset", "random_shift", "random_distortion"]
