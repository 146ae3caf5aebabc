"""Names of these ops in older releases of IREE."""

from xdsl_streamhal.dialects.common.renaming import renamed_op
from xdsl_streamhal.dialects.iree_linalg_ext.indexing import MapLoadOp, MapStoreOp

OLDER_OPS = [renamed_op("iree_linalg_ext.map_scatter", MapStoreOp), renamed_op("iree_linalg_ext.map_gather", MapLoadOp)]
