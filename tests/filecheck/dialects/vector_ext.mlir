// RUN: ROUNDTRIP

// The short spelling is read, and IREE's is printed.
// CHECK-LABEL: @casts
// CHECK-NEXT: iree_vector_ext.to_layout %v to layout(#iree_vector_ext.nested_layout<subgroup_tile = [1], batch_tile = [1], outer_tile = [1], thread_tile = [32], element_tile = [2], subgroup_strides = [0], thread_strides = [1]>) : vector<64xf32>
// CHECK-NEXT: iree_vector_ext.to_simt %anchored : vector<64xf32> -> vector<1x1x2xf32>
// CHECK-NEXT: iree_vector_ext.to_simd %part : vector<1x1x2xf32> -> vector<64xf32>
func.func @casts(%v: vector<64xf32>) -> vector<64xf32> {
  %anchored = vector_ext.to_layout %v to layout(#vector_ext.nested_layout<subgroup_tile = [1], batch_tile = [1], outer_tile = [1], thread_tile = [32], element_tile = [2], subgroup_strides = [0], thread_strides = [1]>) : vector<64xf32>
  %part = vector_ext.to_simt %anchored : vector<64xf32> -> vector<1x1x2xf32>
  %whole = iree_vector_ext.to_simd %part : vector<1x1x2xf32> -> vector<64xf32>
  return %whole : vector<64xf32>
}
