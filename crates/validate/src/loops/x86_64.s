// The loops of mod.rs for x86-64. rdi holds the number of iterations.

.macro corescope_enter
    .cfi_startproc
    push rbp
    .cfi_def_cfa_offset 16
    .cfi_offset rbp, -16
    mov rbp, rsp
    .cfi_def_cfa_register rbp
.endm

.macro corescope_leave
    pop rbp
    .cfi_def_cfa rsp, 8
    .cfi_restore rbp
    ret
    .cfi_endproc
.endm

.p2align 6
.Lfast:
    corescope_enter
.p2align 6
.Lfast_load:
    mov rax, [rbp]
.rept 2
    add rcx, 1
    add rdx, 1
    add rsi, 1
.endr
    sub rdi, 1
    // Fused with the subtraction, the branch would be sampled at the address of either.
    lea r8, [r8 + 1]
.Lfast_branch:
    jnz .Lfast_load
    corescope_leave

.Lslow:
    corescope_enter
2:
.rept 18
    imul rax, rax
.endr
    sub rdi, 1
    jnz 2b
    corescope_leave

.Louter:
    corescope_enter
.Louter_call:
    call .Lmiddle
.Louter_return:
    sub rdi, 1
    jnz .Louter_call
    corescope_leave

.Lmiddle:
    corescope_enter
.Lmiddle_call:
    call .Linner
.Lmiddle_return:
    corescope_leave

.Linner:
    corescope_enter
.Linner_call:
    call .Lleaf
.Linner_return:
    corescope_leave

.Lleaf:
    corescope_enter
.Lleaf_body:
.rept 84
    imul rax, rax
.endr
.Lleaf_body_end:
    corescope_leave
