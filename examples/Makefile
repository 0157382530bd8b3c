# make -C examples                      builds into target/examples, linked with the ICD loader
# make -C examples OPENCL="-L../target/release -lclutch"      links Clutch directly

OUT ?= ../target/examples
OPENCL ?= -lOpenCL
CFLAGS ?= -O2 -Wall -Wextra

# gl_texture is built only where EGL's headers are installed.
EXCLUDED := $(shell $(CC) -E -include EGL/egl.h -include GL/glcorearb.h -x c /dev/null >/dev/null 2>&1 || echo gl_texture.c)

all: $(patsubst %.c,$(OUT)/%,$(filter-out $(EXCLUDED),$(wildcard *.c)))

$(OUT)/gl_texture: LDLIBS += -lEGL -lOpenGL

$(OUT)/%: %.c $(wildcard *.h)
	@mkdir -p $(OUT)
	$(CC) $(CFLAGS) -o $@ $< $(OPENCL) $(LDLIBS) -lm

.PHONY: all
