// Counts keys in a text item of Qt Quick, as keys.h describes. It works with any QSG_RENDER_LOOP.
#include "keys.h"

#include <QGuiApplication>
#include <QQmlComponent>
#include <QQmlEngine>
#include <QQuickItem>
#include <QQuickWindow>
#include <QTimer>
#include <atomic>
#include <memory>

// The first frame shows every digit. Growing the glyph cache later would be a slow answer that nobody planted.
static const char LABEL_QML[] = "import QtQuick 2.0\n"
                                "Text { anchors.centerIn: parent; text: '0123456789' }";

class KeyCounter : public QQuickWindow {
public:
    explicit KeyCounter(QQuickItem *label) : label(label)
    {
        label->setParentItem(contentItem());
        // These two run on the render thread, if there is one.
        connect(this, &QQuickWindow::beforeSynchronizing, this, &KeyCounter::begin_frame, Qt::DirectConnection);
        connect(this, &QQuickWindow::frameSwapped, this, &KeyCounter::end_frame, Qt::DirectConnection);
        connect(this, &QWindow::activeChanged, this, &KeyCounter::announce_if_ready);
    }

protected:
    void keyPressEvent(QKeyEvent *) override
    {
        receive_key();
        label->setProperty("text", QString::number(keys_received));
    }

private:
    QQuickItem *label;
    int keys_in_frame = 0;
    std::atomic<bool> is_drawn{false};

    // The GUI thread is blocked meanwhile, and a key that it handles later belongs to the next frame.
    void begin_frame()
    {
        keys_in_frame = keys_received;
    }

    void end_frame()
    {
        if (present_keys(keys_in_frame))
            QMetaObject::invokeMethod(this, &KeyCounter::quit_soon, Qt::QueuedConnection);
        if (!is_drawn) {
            is_drawn = true;
            QMetaObject::invokeMethod(this, &KeyCounter::announce_if_ready, Qt::QueuedConnection);
        }
    }

    void announce_if_ready()
    {
        if (is_drawn && isActive())
            announce_ready();
    }

    void quit_soon()
    {
        QTimer::singleShot(LINGER_MS, QGuiApplication::quit);
    }
};

int main(int argc, char **argv)
{
    QGuiApplication application(argc, argv);
    read_arguments(argc, argv);
    QQmlEngine engine;
    QQmlComponent component(&engine);
    component.setData(LABEL_QML, QUrl());
    std::unique_ptr<QQuickItem> label(qobject_cast<QQuickItem *>(component.create()));
    if (!label) {
        fprintf(stderr, "%s: %s", argv[0], qPrintable(component.errorString()));
        return 1;
    }

    KeyCounter counter(label.get());
    counter.setTitle(TITLE);
    counter.resize(WIDTH, HEIGHT);
    counter.show();
    return application.exec();
}
