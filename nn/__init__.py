"""Layers, losses, optimisers and a training loop, built on autograd.

Read module.py, layers.py, losses.py and optim.py first.
"""

from nn.augment import random_distortion as random_distortion
from nn.augment import random_shift as random_shift
from nn.convolution import Conv2d as Conv2d
from nn.convolution import MaxPool2d as MaxPool2d
from nn.datasets import Dataset as Dataset
from nn.datasets import load_dataset as load_dataset
from nn.evaluation import accuracy as accuracy
from nn.evaluation import predict as predict
from nn.evaluation import predict_proba as predict_proba
from nn.files.checkpoint import load as load
from nn.files.checkpoint import load_model as load_model
from nn.files.checkpoint import save as save
from nn.fitting.loop import fit as fit
from nn.fitting.steps import compile_step as compile_step
from nn.history import History as History
from nn.layers import GELU as GELU
from nn.layers import MLP as MLP
from nn.layers import Dropout as Dropout
from nn.layers import Embedding as Embedding
from nn.layers import Flatten as Flatten
from nn.layers import LeakyReLU as LeakyReLU
from nn.layers import Linear as Linear
from nn.layers import ReLU as ReLU
from nn.layers import Sequential as Sequential
from nn.layers import Sigmoid as Sigmoid
from nn.layers import SiLU as SiLU
from nn.layers import Softmax as Softmax
from nn.layers import Softplus as Softplus
from nn.layers import Tanh as Tanh
from nn.losses import binary_cross_entropy_with_logits as binary_cross_entropy_with_logits
from nn.losses import cross_entropy as cross_entropy
from nn.losses import log_loss as log_loss
from nn.losses import mse_loss as mse_loss
from nn.module import Buffer as Buffer
from nn.module import Module as Module
from nn.module import Parameter as Parameter
from nn.module import functional_call as functional_call
from nn.normalization import BatchNorm1d as BatchNorm1d
from nn.normalization import LayerNorm as LayerNorm
from nn.normalization import Standardize as Standardize
from nn.optim import SGD as SGD
from nn.optim import Adam as Adam
from nn.optim import AdamW as AdamW
from nn.optim import DivergenceError as DivergenceError
from nn.optim import Optimizer as Optimizer
from nn.optim import clip_grad_norm as clip_grad_norm

__all__ = [name for name, value in globals().items() if callable(value) and name[0] != "_"]
