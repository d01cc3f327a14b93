"""Building IR with `with` blocks. The parser builds through the same frames."""

from tvmscript.builder.block_builder import BlockBuilder
from tvmscript.builder.builder import IRBuilder
from tvmscript.builder.frame import Frame
from tvmscript.builder.module import ModuleFrame
from tvmscript.builder.relax import DataflowFrame, FunctionFrame, IfExprFrame, SeqExprFrame
from tvmscript.builder.sblock import BlockFrame, region
from tvmscript.builder.tir import (
    AttrFrame,
    BodyFrame,
    ForFrame,
    IfStmtFrame,
    LaunchFrame,
    WhileFrame,
)
from tvmscript.builder.tir_function import PrimFuncFrame

__all__ = [
    "AttrFrame",
    "BlockBuilder",
    "BlockFrame",
    "BodyFrame",
    "DataflowFrame",
    "ForFrame",
    "Frame",
    "FunctionFrame",
    "IRBuilder",
    "IfExprFrame",
    "IfStmtFrame",
    "LaunchFrame",
    "ModuleFrame",
    "PrimFuncFrame",
    "SeqExprFrame",
    "WhileFrame",
    "region",
]
