/** What finding or installing a program needs from its caller. */
export interface InstallContext {
  env: NodeJS.ProcessEnv;
  /** Hears one line at a time, and only when something has to be installed. */
  progress?: (text: string) => void;
  signal?: AbortSignal;
}
