export const EXIT = { done: 0, failed: 1, badInput: 2, blocked: 3, pending: 4 } as const;
