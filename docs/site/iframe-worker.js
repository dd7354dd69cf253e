// A page that is opened from disk may start no Web Worker, so the search runs in a hidden frame.
// The theme fetches a script for this from the internet, unless it has one of this name.
if (location.protocol === "file:") {
  window.Worker = class extends EventTarget {
    constructor(url) {
      super();
      const frame = document.createElement("iframe");
      frame.hidden = true;
      document.body.append(frame);
      this.inside = frame.contentWindow;
      this.inside.postMessage = (data) => this.dispatchEvent(new MessageEvent("message", { data }));
      this.loaded = new Promise((onload) => {
        const script = this.inside.document.createElement("script");
        this.inside.document.head.append(Object.assign(script, { src: url, onload }));
      });
    }

    async postMessage(data) {
      await this.loaded;
      this.inside.dispatchEvent(new MessageEvent("message", { data }));
    }
  };
}
