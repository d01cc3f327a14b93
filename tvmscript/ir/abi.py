"""The constants of the TVM FFI's ABI that scripts mention."""

from enum import IntEnum

TVMStructFieldKind = IntEnum(
    "TVMStructFieldKind",
    """
    kDLTensorAddr kDLTensorData kDLTensorShape kDLTensorStrides
    kDLTensorNDim kDLTensorTypeCode kDLTensorTypeBits kDLTensorTypeLanes
    kDLTensorByteOffset kDLTensorDeviceId kDLTensorDeviceType kDLTensorKindBound_
    kTVMValueContent kTVMFFIAnyTypeIndex kTVMFFIAnyZeroPadding
    kTVMFFIAnyUnionValue kTVMValueKindBound_ kInt64ArrayElem
    """,
    start=0,
)
"""The fields that "tirx.abi_field_get" and "tirx.abi_field_set" reach."""
