"""Multilayer perceptrons, losses, optimisers and a training loop, built on autograd."""

from nn.checkpoint import load, save
from nn.datasets import Dataset, load_dataset
from nn.evaluation import accuracy
from nn.history import History
from nn.layers import MLP, Dropout, Linear, ReLU, Sequential, Sigmoid, Softmax, Softplus, Tanh
from nn.losses import binary_cross_entropy_with_logits, cross_entropy, log_loss, mse_loss
from nn.module import Module, Parameter
from nn.optim import SGD, Adam, Optimizer
from nn.steps import compile_step
from nn.training import DivergenceError, fit

__all__ = [
    "MLP",
    "SGD",
    "Adam",
    "Dataset",
    "DivergenceError",
    "Dropout",
    "History",
    "Linear",
    "Module",
    "Optimizer",
    "Parameter",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "accuracy",
    "binary_cross_entropy_with_logits",
    "compile_step",
    "cross_entropy",
    "fit",
    "load",
    "load_dataset",
    "log_loss",
    "mse_loss",
    "save",
]
