"""A pattern for each family of ops."""

from xdsl_streamhal.transforms.vector_distribute.patterns import (
    conversions,
    generators,
    matrices,
    memory,
    ordered,
    reductions,
    slices,
    structure,
)
from xdsl_streamhal.transforms.vector_distribute.rewriter import DistributionPattern


def default_patterns() -> list[DistributionPattern]:
    return [
        structure.DistributeElementwise(),
        structure.DistributeBroadcast(),
        structure.DistributeTranspose(),
        structure.DistributeControlFlow(),
        generators.DistributeConstant(),
        generators.DistributeStep(),
        generators.DistributeMaskCreation(),
        memory.DistributeRead(),
        memory.DistributeWrite(),
        memory.DistributeGather(),
        memory.DistributeScatter(),
        memory.DistributeIndexedTransfer(),
        memory.DistributeMapStore(),
        memory.DistributeMaskedAccess(),
        reductions.DistributeReduction(),
        reductions.DistributeContraction(),
        reductions.DistributeMaskedReduction(),
        matrices.DistributeInnerTiled(),
        ordered.DistributeScan(),
        ordered.DistributeArgCompare(),
        slices.DistributeExtract(),
        slices.DistributeInsert(),
        slices.DistributeExtractSlice(),
        slices.DistributeInsertSlice(),
        conversions.ConvertInRegisters(),
        conversions.ConvertInWorkgroupMemory(),
    ]
