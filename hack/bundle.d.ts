import type { Plugin } from 'esbuild';

export function bundle(outdir: string, plugins?: Plugin[]): Promise<void>;
