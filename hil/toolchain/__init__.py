"""Toolchains, CMSIS-NN trees and the image cache."""
