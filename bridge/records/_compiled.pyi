from bridge.records.transcoder import TranscoderClass

CompiledTranscoder: TranscoderClass
