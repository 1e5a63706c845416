"""Layers, losses, optimisers and a training loop, built on autograd."""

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

__all__ = [
    "Adam",
    "AdamW",
    "BatchNorm1d",
    "Buffer",
    "Conv2d",
    "Dataset",
    "DivergenceError",
    "Dropout",
    "Embedding",
    "Flatten",
    "GELU",
    "History",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "MLP",
    "MaxPool2d",
    "Module",
    "Optimizer",
    "Parameter",
    "ReLU",
    "SGD",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Standardize",
    "Tanh",
    "accuracy",
    "binary_cross_entropy_with_logits",
    "clip_grad_norm",
    "compile_step",
    "cross_entropy",
    "fit",
    "functional_call",
    "load",
    "load_dataset",
    "load_model",
    "log_loss",
    "mse_loss",
    "predict",
    "predict_proba",
    "random_distortion",
    "random_shift",
    "save",
]
