// The loops of mod.rs for arm64. x0 holds the number of iterations.

.macro corescope_enter
    .cfi_startproc
    // BTI's landing pad for calls.
    hint #34
    stp x29, x30, [sp, #-16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    mov x29, sp
    .cfi_def_cfa_register x29
.endm

.macro corescope_leave
    ldp x29, x30, [sp], #16
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
    ret
    .cfi_endproc
.endm

.p2align 6
.Lfast:
    corescope_enter
.p2align 6
.Lfast_load:
    ldr x1, [x29]
.rept 2
    add x2, x2, #1
    add x3, x3, #1
    add x4, x4, #1
.endr
    subs x0, x0, #1
    add x5, x5, #1
.Lfast_branch:
    b.ne .Lfast_load
    corescope_leave

.Lslow:
    corescope_enter
2:
.rept 18
    mul x1, x1, x1
.endr
    subs x0, x0, #1
    b.ne 2b
    corescope_leave

.Louter:
    corescope_enter
.Louter_call:
    bl .Lmiddle
.Louter_return:
    subs x0, x0, #1
    b.ne .Louter_call
    corescope_leave

.Lmiddle:
    corescope_enter
.Lmiddle_call:
    bl .Linner
.Lmiddle_return:
    corescope_leave

.Linner:
    corescope_enter
.Linner_call:
    bl .Lleaf
.Linner_return:
    corescope_leave

.Lleaf:
    corescope_enter
.Lleaf_body:
.rept 84
    mul x1, x1, x1
.endr
.Lleaf_body_end:
    corescope_leave
