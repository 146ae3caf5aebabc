// Ten steps of heat diffusion on 6 x 4 x 16 points, as a plain stencil program.
!field = !stencil.field<[-1,7]x[-1,5]x[-1,17]xf32>
!temp = !stencil.temp<?x?x?xf32>

func.func @diffusion(%hot: !field, %spare: !field) {
  %first = arith.constant 0 : index
  %one = arith.constant 1 : index
  %steps = arith.constant 10 : index
  %last:2 = scf.for %step = %first to %steps step %one iter_args(%now = %hot, %next = %spare) -> (!field, !field) {
    %loaded = stencil.load %now : !field -> !temp
    %updated = stencil.apply(%t = %loaded : !temp) -> (!temp) {
      %spread = arith.constant 0.125 : f32
      %keep = arith.constant 0.25 : f32
      %east = stencil.access %t[1, 0, 0] : !temp
      %west = stencil.access %t[-1, 0, 0] : !temp
      %north = stencil.access %t[0, 1, 0] : !temp
      %south = stencil.access %t[0, -1, 0] : !temp
      %up = stencil.access %t[0, 0, 1] : !temp
      %down = stencil.access %t[0, 0, -1] : !temp
      %here = stencil.access %t[0, 0, 0] : !temp
      %x = arith.addf %east, %west : f32
      %y = arith.addf %north, %south : f32
      %z = arith.addf %up, %down : f32
      %xy = arith.addf %x, %y : f32
      %around = arith.addf %xy, %z : f32
      %gained = arith.mulf %around, %spread : f32
      %kept = arith.mulf %here, %keep : f32
      %heat = arith.addf %gained, %kept : f32
      stencil.return %heat : f32
    }
    stencil.store %updated to %next(<[0, 0, 0], [6, 4, 16]>) : !temp to !field
    scf.yield %next, %now : !field, !field
  }
  func.return
}
