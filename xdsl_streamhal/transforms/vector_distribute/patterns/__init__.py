"""A pattern for each family of ops."""

from xdsl_streamhal.transforms.vector_distribute.patterns import conversions, generators, memory, reductions, structure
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
        memory.DistributeMaskedAccess(),
        reductions.DistributeReduction(),
        reductions.DistributeContraction(),
        reductions.DistributeMaskedReduction(),
        conversions.ConvertInRegisters(),
        conversions.ConvertInWorkgroupMemory(),
    ]
