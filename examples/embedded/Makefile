# `make run` runs the network on this machine, and `make run-m4` on a Cortex-M4 in QEMU.
CFLAGS = -Os -Wall -Wextra
M4_FLAGS = -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16 --specs=nano.specs --specs=rdimon.specs -z noexecstack

.PHONY: run run-m4 clean
.DELETE_ON_ERROR:

run: build/host/main
	$<

run-m4: build/m4/main
	qemu-system-arm -M mps2-an386 -display none -serial none -monitor none -nic none -semihosting -kernel $<

build/network.mlir: train.py
	mkdir -p build
	python3 $< > $@

build/host/net.o: build/network.mlir
	streamhal export $< -o $(@D)

build/m4/net.o: build/network.mlir
	streamhal export $< -o $(@D) --triple=thumbv7em-none-eabihf --cpu=cortex-m4

build/host/main: main.c build/host/net.o
	$(CC) $(CFLAGS) -I$(@D) $^ -lm -lpthread -o $@

build/m4/main: main.c board.c build/m4/net.o
	arm-none-eabi-gcc $(CFLAGS) $(M4_FLAGS) -Wl,--section-start=.vectors=0 -I$(@D) $^ -lm -o $@

clean:
	rm -rf build
